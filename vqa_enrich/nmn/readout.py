"""A program's result and the classifier's logits -> the answer's log-probabilities."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, pad

from vqa_enrich.nmn.batch import NEW_ANSWER, NO_ANSWER, Programs
from vqa_enrich.nmn.interpreter import Results
from vqa_enrich.nmn.modules.count import NUMBERS
from vqa_enrich.nmn.plans import Verdict

_FIRST_TRUST = 3  # the logit that the answer is one of the program's outcomes
_PACE = 4
NEVER = -1e4  # finite, so that a target's zero times it is zero


class Reading(NamedTuple):
    logits: Tensor  # [questions, answers]
    new_options: Tensor  # [questions, options]: the same for each option of "A or B" that is no known answer
    alone: Tensor  # [questions, 21]: the log-probabilities of the program's outcomes, with no say of the classifier


class Readout(nn.Module):
    """Shares the probability between the program's outcomes, such as yes and no, and the classifier's other answers.

    Those are for questions that a data set answers otherwise than their form suggests: "How many?" with "lots".
    """

    say: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gains, self.trust = nn.Parameter(torch.zeros(len(Verdict))), nn.Parameter(torch.zeros(len(Verdict)))
        self.read_trust = nn.Linear(width, 1, bias=False)
        nn.init.zeros_(self.read_trust.weight)
        say = torch.tensor([float("STRICT" not in verdict.name) for verdict in Verdict])
        self.register_buffer("say", say, persistent=False)

    def forward(self, programs: Programs, results: Results, logits: Tensor, hidden: Tensor) -> Reading:
        verdict, outcomes, options = programs.verdict, programs.outcomes, programs.truths.shape[1]
        is_known, is_void, places = outcomes >= 0, outcomes == NO_ANSWER, outcomes.clamp(min=0)
        # A claim is its log-odds for yes, beside a blank for no. All that a question lacks is blank.
        scores = pad(results.truths[programs.truths], (0, NUMBERS - options)) + results.numbers[programs.number]

        habits = logits.gather(1, places)
        least = habits.masked_fill(~is_known, -NEVER).amin(1, keepdim=True)
        habits = (habits - least) * is_known  # so a new option is as likely as the rarest known one
        say = self.say[verdict] * (1 - 2 * programs.is_negated.float())
        joint = (_PACE * self.gains[verdict]).exp().unsqueeze(1) * scores + say.unsqueeze(1) * habits

        trust = _FIRST_TRUST + _PACE * self.trust[verdict] + self.say[verdict] * self.read_trust(hidden).squeeze(1)
        trust = trust.masked_fill(verdict == Verdict.NONE, NEVER).unsqueeze(1)
        chosen = logsigmoid(trust) + joint.masked_fill(is_void, NEVER).log_softmax(1)
        spare = logits.shape[1]  # a column for the outcomes that are no answer
        columns = places.where(is_known & (verdict != Verdict.NONE).unsqueeze(1), spare)
        others = pad(logits, (0, 1)).scatter(1, columns, NEVER)[:, :spare].log_softmax(1) + logsigmoid(-trust)
        return Reading(
            pad(others, (0, 1)).scatter(1, columns, chosen)[:, :spare],
            chosen.masked_fill(outcomes != NEW_ANSWER, NEVER)[:, :options],
            scores.masked_fill(is_void, NEVER).log_softmax(1),
        )
