"""From texts to hypotheses: tokenizing, batching, and the graphs over ids."""
