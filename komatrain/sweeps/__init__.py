"""Many runs: the controller, its launchers, one trial, and the leaderboard."""
