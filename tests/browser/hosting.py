"""The page, served from the test's own process. It starts in a second, as it has no workers and trains nothing."""

from contextlib import contextmanager

from turnwise.engine.runtime.model_runtime import ModelRuntime
from turnwise.studio.web.server import serving
from turnwise.studio.web.startup import free_port


@contextmanager
def hosted(project, *, login=None, runtime=None, port=0):
    """Gives the page's address."""
    runtime, port = runtime or ModelRuntime(project, train=False), free_port("127.0.0.1", port)
    with serving(project, runtime, host="127.0.0.1", port=port, share=False, login=login, is_demo=False) as urls:
        yield urls.local
