"""The methods: arrays in, records out, no paths."""
