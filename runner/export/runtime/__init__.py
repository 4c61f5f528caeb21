"""The code of a head's wheel. In a wheel `interface.py` takes the place of this file, since only there is a head."""
