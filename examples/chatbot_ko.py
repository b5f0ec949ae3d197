"""A Korean chatbot: trains on questions and answers, then answers what you type.

The model is kept, so a second run goes straight to the conversation.
"""

import argparse
import sys
from pathlib import Path

import corpora

import kseq2seq as ks

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", type=Path, help="ChatbotData.csv or its folder; else downloaded")
parser.add_argument("--out", type=Path, default=Path("runs/chatbot"))
parser.add_argument("--epochs", type=int, help="by default the preset's")
args = parser.parse_args()

corpus = corpora.chatbot(args.data)
model = ks.train(corpus, out=args.out, preset="dialogue", epochs=args.epochs, verbose=2)

print("말을 걸어 보세요. Ctrl-D로 끝냅니다.")
for question in sys.stdin:
    print("봇:", model.translate(question), flush=True)
