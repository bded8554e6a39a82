"""When drift alarms were raised."""

from stream.records import Outputs

_MOST = 2000


class AlarmTimes:
    """Every one at first, and an even sample once there are too many to draw."""

    def __init__(self) -> None:
        self.ts_us: list[int] = []
        self._seen, self._every = 0, 1

    def see(self, outputs: Outputs) -> None:
        for record in outputs.drift:
            if record.__struct_config__.tag == "alarm":
                if self._seen % self._every == 0:
                    self.ts_us.append(record.ts_us)  # type: ignore[attr-defined]
                self._seen += 1
                if len(self.ts_us) == _MOST:
                    self.ts_us, self._every = self.ts_us[::2], 2 * self._every
