"""How well a score picks out the true outliers."""

import scipy.stats


def auc(mask, score):
    """The area under the ROC curve: the chance that a value in `mask` scores above one outside it."""
    return scipy.stats.mannwhitneyu(score[mask], score[~mask]).statistic / mask.sum() / (~mask).sum()
