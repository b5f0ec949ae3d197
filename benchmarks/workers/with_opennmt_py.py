"""OpenNMT-py: its trainer's step and its translator, on batches that are made already."""

import torch
from harness import EOS, JOB, SOS, learner, padded, serve, stepper
from onmt import opts
from onmt.inputters.inputter import dict_to_vocabs
from onmt.model_builder import build_model
from onmt.trainer import build_trainer
from onmt.translate import GNMTGlobalScorer, Translator
from onmt.utils import Optimizer, Statistics
from onmt.utils.parse import ArgumentParser

parser = ArgumentParser()
opts.train_opts(parser)
flags = f"""
    -data - -src_vocab - -share_vocab -share_embeddings -share_decoder_embeddings -layers 1
    -encoder_type brnn -word_vec_size 256 -hidden_size 256 -global_attention general
    -dropout {JOB["dropout"]} -label_smoothing 0.1 -optim adam -adam_beta2 0.98 -max_grad_norm 1
    -learning_rate 0.001
"""
opt = parser.parse_args(flags.split())
ArgumentParser.update_model_opts(opt)
opt.data, opt.data_task, opt.n_src_feats = {}, "seq2seq", 0
tokens = ["<blank>", "<unk>", "<s>", "</s>", *map(str, range(4, JOB["vocabulary_size"]))]
vocabs = dict_to_vocabs({"data_task": "seq2seq", "src": tokens, "tgt": tokens})
model = build_model(opt, opt, vocabs, None, -1)
trainer = build_trainer(opt, -1, model, vocabs, Optimizer.from_opt(model, opt))


def as_batch(sources):
    ids, lengths = map(torch.tensor, padded(sources, after=[EOS]))
    return {"src": ids[..., None], "srclen": lengths, "ind_in_bucket": range(len(ids))}


def train_batch(sources, targets):
    ids, lengths = map(torch.tensor, padded(targets, [SOS], [EOS]))
    batch = as_batch(sources) | {"tgt": ids[..., None], "tgtlen": lengths}
    model.train()
    trainer._gradient_accumulation([batch], int(lengths.sum()), Statistics(), Statistics())


def set_rate(rate):
    trainer.optim._learning_rate = rate


def search(sources, beam_size, min_length, max_length):
    model.eval()
    translator = Translator(
        model,
        vocabs,
        beam_size=beam_size,
        random_sampling_topk=int(beam_size == 1),
        min_length=min_length,
        max_length=max_length,
        max_length_ratio=0,
        global_scorer=GNMTGlobalScorer(1.0, 0.0, "avg", "none"),
    )
    found = translator.translate_batch(as_batch(sources), False)
    return [best[0].tolist() for best in found["predictions"]]


def decode(sources, beam_size, length):
    return len(search(sources, beam_size, length, length)[0])


def translate(sources):
    return search(sources, 5, 0, int(1.5 * len(sources[0])) + 10)


tasks = learner(train_batch, set_rate, translate, model)
serve(lambda: sum(p.numel() for p in model.parameters()), stepper(train_batch), decode, tasks)
