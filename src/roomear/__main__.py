"""`python -m roomear`."""

from roomear.cli import main

if __name__ == "__main__":
    main()
