"""From texts to hypotheses: the `Translator`, its memory, and its graphs over ids."""
