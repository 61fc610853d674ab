"""Turns a prompt into tokens, has the C program continue them, and prints the text.

Usage: python tell.py PROGRAM "a fox named Eve found a drum by the well"
"""

import subprocess
import sys
from pathlib import Path

program, prompt = sys.argv[1:]
words = Path(__file__).with_name("words.txt").read_text().split()
if unknown := [word for word in prompt.split() if word not in words]:
    sys.exit(f"the model does not know {unknown[0]!r}; its words are: {' '.join(words[1:])}")

tokens = [str(words.index(word)) for word in ["<end>", *prompt.split()]]
result = subprocess.run([program, *tokens], stdout=subprocess.PIPE, text=True)
if result.returncode:
    sys.exit(result.returncode)
print(prompt, *(words[int(token)] for token in result.stdout.split()))
