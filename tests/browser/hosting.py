"""The page, served from the test's own process. It starts in a second, as it has no workers and trains nothing."""

from contextlib import contextmanager

from turnwise.engine.runtime.model_runtime import ModelRuntime
from turnwise.studio.web.server import serving
from turnwise.studio.web.startup import free_port


@contextmanager
def hosted(project, *, login=None):
    """Gives the page's address."""
    runtime, port = ModelRuntime(project, train=False), free_port("127.0.0.1", 0)
    with serving(project, runtime, host="127.0.0.1", port=port, share=False, login=login, is_demo=False) as urls:
        yield urls.local
