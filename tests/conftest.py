import jax
from hypothesis import settings

# Three devices, so that sweeps are sharded and padded whatever the machine.
jax.config.update("jax_num_cpu_devices", 3)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
