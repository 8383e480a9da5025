"""The signature methods: each a recipe of estimators. `registry` lists them."""
