"""`cellwarp-tensorqtl`: tensorQTL's command line and files, on cellwarp's engine."""
