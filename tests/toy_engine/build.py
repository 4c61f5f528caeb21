from pathlib import Path

Path("toy/__init__.py").write_text("")
