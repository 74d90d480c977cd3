"""Render results as figures, HTML reports and DICOM structured reports. No statistic is computed here."""
