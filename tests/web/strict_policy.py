"""The browser tests run under a Content-Security-Policy that allows nothing inline."""


def middleware(get_response):
    def with_policy(request):
        response = get_response(request)
        response["Content-Security-Policy"] = "default-src 'self'"
        return response

    return with_policy
