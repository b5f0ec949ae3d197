"""JoeyNMT: its model, loss and search, on batches that are made already."""

from types import SimpleNamespace

import torch
from harness import EOS, JOB, SOS, learner, padded, serve, stepper
from joeynmt.batch import Batch
from joeynmt.model import build_model
from joeynmt.search import search
from joeynmt.vocabulary import Vocabulary

PAD = 1
specials = {"lang_tags": [], "sep_token": None}
for index, name in enumerate(["unk", "pad", "bos", "eos"]):
    specials |= {f"{name}_token": f"<{name}>", f"{name}_id": index}
vocabulary = Vocabulary([*map(str, range(4, JOB["vocabulary_size"]))], SimpleNamespace(**specials))
common = {
    "type": "recurrent",
    "rnn_type": "lstm",
    "embeddings": {"embedding_dim": 256, "scale": True},
    "dropout": JOB["dropout"],
}
config = {
    "tied_embeddings": True,
    "tied_softmax": True,
    "encoder": common | {"hidden_size": JOB["encoder_units"], "bidirectional": True},
    "decoder": common | {"hidden_size": 256, "attention": "luong", "init_hidden": "bridge"},
}
model = build_model(config, vocabulary, vocabulary)
model.loss_function = ("crossentropy", 0.1)
optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.98), weight_decay=0.1)


def as_batch(sources, targets=None):
    ids, lengths = map(torch.tensor, padded(sources, after=[EOS], pad=PAD))
    labels = targets and torch.tensor(padded(targets, [SOS], [EOS], PAD)[0])
    return Batch(ids, lengths, None, labels, None, lengths, torch.device("cpu"), PAD, EOS)


def train_batch(sources, targets):
    batch = as_batch(sources, targets)
    model.train()
    loss = model(return_type="loss", **vars(batch))[0] / batch.ntokens
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
    optimizer.step()
    optimizer.zero_grad()


def set_rate(rate):
    optimizer.param_groups[0]["lr"] = rate


def translate(sources):
    model.eval()
    with torch.no_grad():
        rows = search(model, as_batch(sources), int(1.5 * len(sources[0])) + 10, 5, 1.0)[0]
    return [[int(token) for token in row if token > EOS] for row in rows]


def decode(sources, beam_size, length):
    model.eval()
    with torch.no_grad():
        ids = search(model, as_batch(sources), length, beam_size, 1.0, min_output_length=length)[0]
    return len(ids[0])


tasks = learner(train_batch, set_rate, translate, model)
serve(lambda: sum(p.numel() for p in model.parameters()), stepper(train_batch), decode, tasks)
