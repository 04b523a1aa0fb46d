"""Two bodies of English that share nothing: one to calibrate a model on, and one to judge it by.

The first is the language reference that comes with Python. A language model wrote the second for
this project, so that no model under test has been trained on it.
"""

from pydoc_data.topics import topics
from typing import Any

import numpy as np

from models.cases.folder import Array

PASSAGES = (
    """The ferry left at six, and by half past five the quay was already crowded with people who had
    come down from the hill farms. Marta stood near the ticket office with her brother's suitcase
    between her feet. He had promised to meet her there, but he had promised a good many things that
    summer, and she had learned to plan for both outcomes. A man was selling hot bread from the back
    of a van. She bought two rolls, ate one, and wrapped the other in her handkerchief.
    "You'll be wanting to go aboard, miss," said the old sailor at the gangway. "She won't wait for
    anybody, not with the tide turning."
    "Five more minutes," she said.
    He shrugged and went back to his ropes. The gulls rose all at once from the roof of the fish
    market, and when she turned to see what had startled them, there was Tomas, running down the
    middle of the road with one shoe in his hand. He was laughing, of course. She had prepared a
    speech during the long walk down, a calm and reasonable speech about their mother, the money and
    the letter from the bank, but now she found that she could not remember how it began. Instead
    she held out the bread. He took it without a word, picked up the suitcase, and they went up the
    gangway together just as the whistle blew. Neither of them looked back at the island until the
    rain had nearly hidden it.""",
    """A glacier forms wherever more snow falls in winter than melts in summer. Year after year the
    layers build up, and the weight of the new snow squeezes the air out of the old, until what
    remains is dense blue ice. Once the ice is about thirty metres thick, it begins to deform under
    its own weight and creeps downhill. Most valley glaciers move less than a metre a day, although
    some surge forward at many times that speed for a few months before slowing again.
    As it moves, the ice plucks blocks from the bedrock and drags them along its base, where they
    act like the grains on a sheet of sandpaper. This is why glaciated valleys have broad floors and
    steep sides, while valleys cut by rivers are usually narrow at the bottom. The debris is finally
    dropped at the snout in ridges called moraines, which allow geologists to map how far the ice
    once reached. Bubbles trapped deep inside the polar ice sheets preserve samples of the ancient
    atmosphere, and cores drilled in Antarctica have yielded a continuous record of carbon dioxide
    that stretches back some 800,000 years. Today nearly all mountain glaciers are shrinking. That
    matters far beyond the mountains themselves, because hundreds of millions of people depend on
    meltwater for drinking, irrigation and electricity during the dry season, and because the water
    that is lost from the land ends up raising the level of the sea.""",
    """The town council voted on Tuesday to close the High Street to cars for a trial period of
    eighteen months, ending a dispute that has divided shopkeepers for almost three years. The plan
    passed by eleven votes to eight after a meeting that ran past midnight. From the first of March,
    only buses, bicycles and delivery vehicles will be allowed between the railway bridge and the
    market square, and deliveries must be finished by ten in the morning.
    Supporters point to a survey which found that fewer than a quarter of shoppers arrive by car,
    and that those who walk visit more often and spend more over a month. Opponents say the survey
    was taken in June, when the weather was fine, and that it ignored older customers from the
    surrounding villages, where the last bus leaves at four. "We are not against change," said the
    owner of a hardware shop, "but nobody carries a ladder home on a bicycle."
    The scheme is expected to cost 1.4 million, of which two thirds will come from a national fund.
    The rest will be raised by selling a disused depot on the edge of town. Officials will count
    pedestrians, measure air quality and publish the number of empty shops every quarter. If trade
    falls by more than ten per cent, the council has promised to reopen the road early. A similar
    experiment in a neighbouring county was made permanent last autumn, despite early protests.""",
    """How do I keep my bread from turning out dense and heavy? This is the question that beginners
    ask most often, and the answer is nearly always time. Start with 500 grams of strong white
    flour, 350 grams of warm water, 10 grams of salt and a teaspoon of dried yeast. Mix them until
    no dry patches remain, cover the bowl, and leave it for half an hour. You do not need to knead.
    Instead, wet your hand, lift one side of the dough and fold it over the middle, then turn the
    bowl and repeat three times. Do this twice more at intervals of twenty minutes.
    Now let the dough rise until it has doubled. In a warm kitchen that may take an hour, and in a
    cold one it may take three, so watch the dough rather than the clock. Shape it gently into a
    ball, put it in a floured basket, and let it rise again while the oven heats to 230 degrees with
    a heavy pot inside. To test whether it is ready, press it with a finger: if the dent springs
    back at once, wait a little longer. Tip the loaf into the pot, cut a slash across the top, and
    bake it for twenty minutes with the lid on and twenty with the lid off. Finally, and this is the
    hardest part, let it cool completely before you slice it, or the crumb will be gummy. If it is
    still heavy, your yeast is probably too old.""",
)


def evaluation_ids(tokenizer: Any, tokens: int) -> Array:
    """Returns int64 [passages, tokens]: the start of each passage, which has over 256 tokens."""
    texts = [" ".join(passage.split()) for passage in PASSAGES]
    return np.array(tokenizer(texts, truncation=True, max_length=tokens)["input_ids"], np.int64)


def calibration_ids(tokenizer: Any, count: int, tokens: int) -> Array:
    """Returns int64 [count, tokens], from places that are spread evenly over the reference."""
    words = " ".join(topics[name] for name in sorted(topics)).split()
    starts = np.linspace(0, len(words) - tokens, count, dtype=int)
    texts = [" ".join(words[start : start + tokens]) for start in starts]
    return np.array(tokenizer(texts, truncation=True, max_length=tokens)["input_ids"], np.int64)
