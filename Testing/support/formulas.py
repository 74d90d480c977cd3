"""A small signature with arbitrary weights, for tests that do not depend on the score's value."""

from radscore.features.protocol import load_protocol
from radscore.signature.formula import create_formula_signature
from radscore.tables import parse_table

TERMS = "feature,coefficient,mean,sd\noriginal_firstorder_Mean,0.5,40,25\noriginal_glcm_Contrast,-0.25,1.5,4\n"


def create_small_signature(protocol="ct"):
    terms = parse_table(TERMS)
    return create_formula_signature(
        terms, load_protocol(protocol), name="test", intercept=0.1, cutoff=0, link="logistic"
    )
