"""An OpenAI-compatible server: `python -m toy.server MODEL PORT PROFILES`."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer
from toy.model import Model

folder, port, profiles = sys.argv[1:]
model, tokenizer = Model(folder), Tokenizer.from_file(f"{folder}/tokenizer.json")
draw, one_at_a_time = np.random.default_rng(), threading.Lock()


def sample(logprobs, body):
    best = np.argsort(-logprobs)[: body["top_k"]]
    if not body["temperature"]:
        return best[0]
    chances = np.exp(logprobs[best] / body["temperature"])
    chances *= chances.cumsum() - chances < body["top_p"] * chances.sum()
    return draw.choice(best, p=chances / chances.sum())


def generate(body):
    tokens, cache = tokenizer.encode(body["prompt"]).ids, {}
    for _ in range(body["max_tokens"]):
        logprobs = model.logprobs(tokens, cache)
        tokens = [sample(logprobs, body)]
        yield tokens[0], logprobs[tokens[0]]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def do_POST(self):
        if self.path == "/start_profile":
            model.events = []
        elif self.path == "/stop_profile":
            Path(profiles, "toy.trace.json").write_text(json.dumps({"traceEvents": model.events}))
            model.events = None
        self.do_GET()
        if self.path == "/v1/completions":
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            with one_at_a_time:
                for token, logprob in generate(body):
                    logprobs = {"token_logprobs": [logprob]} if "logprobs" in body else None
                    choice = {"text": f" {tokenizer.decode([token])}", "logprobs": logprobs}
                    self.wfile.write(f"data: {json.dumps({'choices': [choice]})}\n\n".encode())
            self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, *arguments):
        pass


ThreadingHTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()
