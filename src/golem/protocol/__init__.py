"""The words that every layer shares: ids, events, commands, oplog entries and schemas."""
