"""What users call and hold: the pipeline, and thin fronts over the records that it makes."""
