"""`python -m rqa_console` is `rqa`, for a checkout that is not installed."""

from rqa_console.cli.main import main

if __name__ == "__main__":
    main()
