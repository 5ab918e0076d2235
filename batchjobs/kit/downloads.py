from io import BytesIO

from django.http import FileResponse


def download(name: str, data: bytes | memoryview) -> FileResponse:
    """Send the data as an attachment. A browser must never render it, because it is untrusted and may be HTML."""
    answer = FileResponse(BytesIO(data), as_attachment=True, filename=name, content_type="application/octet-stream")
    answer["X-Content-Type-Options"] = "nosniff"
    return answer
