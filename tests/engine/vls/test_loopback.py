from types import SimpleNamespace

import psutil
import pytest

from turnwise.engine.vls.training.distributed import loopback_interface
from turnwise.storage.errors import TurnwiseError


@pytest.mark.parametrize("name", ["lo", "lo0", "Loopback Pseudo-Interface 1"])
def test_the_loopback_interface_is_found_by_its_address(name, monkeypatch):
    listed = {"Ethernet": ["192.0.2.7"], name: ["::1", "127.0.0.1"]}
    interfaces = {key: [SimpleNamespace(address=each) for each in addresses] for key, addresses in listed.items()}
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: interfaces)
    assert loopback_interface() == name
    del interfaces[name]
    with pytest.raises(TurnwiseError, match="needs a loopback interface"):
        loopback_interface()
