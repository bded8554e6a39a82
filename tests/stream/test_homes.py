from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from stream.kafka.client import Address
from stream.records import LATEST, Erase
from stream.service.directory import HOMES, Publisher, overlay
from stream.service.homes import Homes


class Directory:
    def __init__(self):
        self.homes = {}

    def claim(self, keys, partition):
        self.homes |= dict.fromkeys(keys, partition)

    def write(self, name, values):
        for key in values if name == HOMES else ():
            del self.homes[key]


def test_a_key_that_returns_before_its_release_is_written_claims_its_home_again():
    directory, partition = Directory(), SimpleNamespace(address=Address("ticks", 3), homed=set())
    with ThreadPoolExecutor(1) as background:
        publisher = Publisher(directory, background)
        homes = Homes(directory, publisher, lambda: 0.0)

        def publish(output):
            homes.check(partition, lookups := {LATEST: {"X": output}})
            overlay(publisher.pending, lookups)

        for output in (Erase("any"), None, Erase("any")):
            publish(output)
        for _ in range(2):
            publisher.flush(0.0, wait=True)
        publish(Erase("any"))
    assert directory.homes == {"X": 3}
