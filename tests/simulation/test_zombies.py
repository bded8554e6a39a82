"""A worker sleeps past its session at the worst moment, and wakes after another has taken over."""

from stream.kafka.client import Address
from stream.service.snapshots import read_snapshot
from tests.simulation import oracle
from tests.simulation.scene import Scene, offset_of


def replace_while_frozen(scene, call, fault):
    """The next worker to reach that call sleeps, while another takes over, learns three ticks and leaves."""

    def successor():
        process = scene.start()
        scene.run(16)
        scene.tick(3)
        scene.run(2)
        process.shut_down()

    scene.traps[call, fault] = lambda zombie: zombie.freeze(0, successor)


def test_a_zombie_woken_in_a_restore_raises_no_false_alarm():
    scene = Scene.running()
    scene.shut_down()
    replace_while_frozen(scene, "committed", "kafka_reply_lost")
    scene.restart()
    scene.goes_on()


def test_a_zombie_does_not_take_the_snapshot_back():
    scene = Scene.running()
    scene.tick()
    replace_while_frozen(scene, "producer", "kafka_error")
    while scene.traps:
        scene.run(1)
    assert offset_of(read_snapshot(scene.operator, scene.pipeline, 0)) == 9


def test_a_zombie_does_not_take_the_checkpoint_back():
    scene = Scene.running()
    scene.redis.flush()
    replace_while_frozen(scene, "claim", "redis_error")
    while scene.traps:
        scene.run(1)
    assert offset_of(scene.redis.checkpoint(0)) == 8


def test_a_zombie_that_shuts_down_leaves_its_successor_the_store():
    scene = Scene.running()
    zombie = scene.processes[0]
    zombie.freeze(20, lambda: (scene.start(), scene.later(15, scene.tick)))
    owner = scene.redis.hashes[0]["owner"]
    zombie.shut_down()
    assert scene.redis.hashes[0]["owner"] is owner
    scene.goes_on()


def test_a_zombie_sequencer_raises_no_false_alarm():
    scene = Scene.running(merge=True)

    def successor():
        scene.start()
        scene.tick(2)
        scene.run(16)
        scene.broker.log(Address("ticks", 0)).trim(7)

    scene.traps["poll", "kafka_reply_lost"] = lambda zombie: zombie.freeze(0, successor)
    scene.goes_on()


def test_a_zombie_cannot_commit_what_it_polled():
    """It uses partition 1's transactional id, whose new owner dies before taking it. So no epoch fences it."""
    scene = Scene(2)
    for symbol, partition in ("AAA", 0), ("BBB", 1):
        scene.tick(2, symbol, partition)
    scene.restart()

    def successor():
        scene.traps["producer", "kafka_error"] = die_on_partition_1
        scene.start()
        scene.start()
        scene.run(6)

    def die_on_partition_1(process):
        group = scene.broker.groups[scene.pipeline.group]
        if any(member.process is process and own == [1] for member, own in group.assignments.items()):
            process.kill()
        else:
            scene.traps["producer", "kafka_error"] = die_on_partition_1

    scene.tick(2, "AAA", 0)
    scene.traps["begin", None] = lambda zombie: zombie.freeze(0, successor)
    scene.run(30)
    scene.shut_down()
    oracle.check(scene, complete=False)
