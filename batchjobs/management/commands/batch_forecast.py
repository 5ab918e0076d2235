from argparse import ArgumentParser
from typing import Any

from batchjobs.jobs.forecast import gathering
from batchjobs.jobs.forecast.words import outlook_in_words, waits_for
from batchjobs.kit.commands import RefusingCommand, operator


class Command(RefusingCommand):
    help = "Show when the jobs that are running or due within a day are expected to end."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--json", action="store_true")

    def handle(self, *args: Any, **options: Any) -> None:
        night, by = gathering.forecast(), operator()
        if not options["json"]:
            lines = (f"{work.job.name or work.job}, for {work.day}: {outlook_in_words(work, by)}" for work in night)
            self.stdout.write("\n".join(lines) or "Nothing is running, or due within a day.")
            return
        self.write_json(
            [
                {
                    "job": work.job.name or work.job.pk,
                    "date": str(work.day),
                    "expected_end": work.expected_end and work.expected_end.isoformat(),
                    "deadline": work.deadline and work.deadline.isoformat(),
                    "at_risk": work.is_at_risk,
                    "waits_for": waits_for(work, by) or None,
                }
                for work in night
            ]
        )
