"""The HTTP API's routes for jobs. What all routes share is in `extension/http.py`."""
