"""`hindsight bench`: which cases there are, how each is timed, and what is shown of them."""
