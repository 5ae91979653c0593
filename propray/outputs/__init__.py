"""The one way in which commands write outputs, so that none loses, mixes or half shows anything."""
