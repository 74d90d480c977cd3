"""The default immune checkpoint genes, in their conventional families."""

FAMILIES = {
    "B7-CD28": "CD28 CD80 CD86 CD274 CD276 CTLA4 HHLA2 ICOS ICOSLG PDCD1 PDCD1LG2 TMIGD2 VTCN1",
    "TNF superfamily": "BTLA CD27 CD40 CD40LG CD70 TNFRSF4 TNFRSF9 TNFRSF14 TNFRSF18 TNFSF4 TNFSF9 TNFSF14 TNFSF18",
    "Other": "ENTPD1 FGL1 HAVCR2 IDO1 LAG3 NCR3 NT5E SIGLEC15 TIGIT VSIR",
}
CHECKPOINT_GENES = {gene: family for family, genes in FAMILIES.items() for gene in genes.split()}
CURRENT_SYMBOLS = {"C10ORF54": "VSIR", "PVRL3": "NECTIN3"}  # by obsolete symbol
