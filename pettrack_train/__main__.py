"""``python -m pettrack_train``, the same as ``pettrack``."""

from pettrack_train.cli.main import main

if __name__ == "__main__":
    main(prog_name="pettrack")
