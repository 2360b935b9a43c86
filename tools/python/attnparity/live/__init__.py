"""What `checked`, `watch` and `compare` share, to judge a call of a program as it is made."""
