"""A user's text to segments, and outputs back to text. Nothing here imports TensorFlow.

`habits` describes the training pairs. `rules` turns those habits into patterns and tables, which
`pipeline` applies. `reach` drops a rule that would make the training targets impossible.
"""
