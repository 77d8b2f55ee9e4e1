"""Events from document stores: MQTT, CloudEvents, and the store that pushed documents live in."""
