raise ImportError("no module named wanted")
