"""The code that runs in the sandboxed process, beside submitted code. It is never sent an expected output."""
