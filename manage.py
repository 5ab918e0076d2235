#!/usr/bin/env python
from batchproject.cli import main

if __name__ == "__main__":
    main()
