"""The glossary. The UI shows its definitions as tooltips, and running this module prints docs/glossary.md."""

import re

from markupsafe import Markup

TERMS = {
    "ACER": "The mean of APCER and BPCER.",
    "adaptation": "Adjusting a model to the faces that pass it, without their labels.",
    "APCER": "The share of attacks accepted, for the worst attack type.",
    "APNRR": "The share of attacks that got no verdict, for lack of a face or a readable file.",
    "AUC": "How often a live face scores above an attack: 50% is chance.",
    "bank": "The earlier faces that adaptation keeps to learn from.",
    "BPCER": "The share of live faces rejected.",
    "BPNRR": "The share of live samples that got no verdict, for lack of a face or a readable file.",
    "calibration": "Fitting a model's scores to one camera, from a few labelled captures.",
    "CFPL": "Class Free Prompt Learning, a model that steers CLIP's features with learnt prompts.",
    "DET": "Live faces rejected against attacks accepted, over all thresholds.",
    "domain": "The camera or collection that a face comes from.",
    "EER": "The error rate where both kinds of error are equally common.",
    "features": "The numbers by which a model describes a face.",
    "HTER": "The mean of two shares: attacks accepted and live faces rejected.",
    "interval": "The range that holds the true rate, with 95% confidence.",
    "margin": "How much of a face's surroundings a model sees, in face sizes.",
    "occlusion": "A map made by hiding one square after another and scoring again.",
    "p_live": "The score, from 0 (surely spoof) to 1 (surely live).",
    "PCA": "A quick layout along the two directions in which faces differ most.",
    "protocol": "A paper's fixed choice of training and test sets.",
    "pseudo-label": "The label that a model gives a face itself, to learn from.",
    "ROC": "Live faces accepted against attacks accepted, over all thresholds.",
    "rollout": "A map of where a transformer's attention goes, whatever the verdict.",
    "run": "A stored evaluation, training, stream or import.",
    "split": "A dataset's part for training, choosing settings, or testing.",
    "spoof": "An attack with a print, screen or mask.",
    "t-SNE": "A slower layout like UMAP's.",
    "threshold": "The lowest p_live that gets the verdict live.",
    "TPR at 1% FPR": "The share of live faces accepted when 1% of attacks are.",
    "UMAP": "A layout that keeps similar faces together; distances between clusters mean little.",
    "view": "The part of a picture that a model sees.",
}
_ABBREVIATION = re.compile(rf"\b({'|'.join(re.escape(name) for name in TERMS if not name.islower())}|p_live)\b")


def render_term(name: str, text: str = "") -> Markup:
    """Render the term `name`, or `text` in its place, with the definition shown on hover, focus or touch."""
    return Markup('<abbr class="term" tabindex="0" title="{}">{}</abbr>').format(TERMS[name], text or name)


def annotate_terms(text: str) -> Markup:
    """Escape `text`, and add a tooltip to each glossary abbreviation in it, such as HTER."""
    return Markup().join(
        render_term(segment) if index % 2 else segment for index, segment in enumerate(_ABBREVIATION.split(text))
    )


def format_glossary() -> str:
    """Return the glossary as Markdown, in alphabetical order."""
    entries = [f"**{name}**: {TERMS[name]}" for name in sorted(TERMS, key=str.casefold)]
    return "\n\n".join(["# Glossary", *entries])


if __name__ == "__main__":
    print(format_glossary())
