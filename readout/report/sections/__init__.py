"""The page's sections. Each builds blocks from the record, or nothing where the study has no such part."""
