# The rigs that ship with opjoule, in the form of a user's rigs.yaml.

host: {calibration: true}
host-tflm: {target: tflm, precisions: [int8]}
host-rapl: {meter: powercap, poll_s: 0.02}
host-hwmon: {meter: hwmon, poll_s: 0.1}

# Clocks and peak currents (the supplies that they ask for) are from Raspberry Pi's documentation.
# An idle range holds the board with a few devices attached, and no fivefold mistake in the shunt.
pi4: &pi4
  <<: &pi
    meter: ina226
    board: pi
    inference_core: 3
    logger_core: 2
    governor: performance
    min_voltage_v: 4.63  # where a Pi's own detector trips
  board_model: Raspberry Pi 4
  frequency_hz: 1.8e+9
  peak_current_a: 3.0
  min_idle_a: 0.25
pi5: &pi5
  <<: *pi
  board_model: Raspberry Pi 5
  frequency_hz: 2.4e+9
  peak_current_a: 5.0
  min_idle_a: 0.3
  max_idle_a: 1.6
pi-zero2w: &pi-zero2w
  <<: *pi
  board_model: Raspberry Pi Zero 2
  frequency_hz: 1.0e+9
  peak_current_a: 2.0
  min_idle_a: 0.06
  max_idle_a: 0.35

serial: &serial {target: serial, board: none, precisions: [int8], timeout_s: 30.0}
esp32s3: &esp32s3
  <<: *serial
  chip: esp32s3
  meter: nano
  frequency_hz: 240.0e+6
  min_voltage_v: 4.5  # at the 5 V input, below which its regulator nears drop-out
  shunt_ohm: 0.1
  peak_current_a: 0.5
  min_idle_a: 0.015
  max_idle_a: 0.15

# The exponent is the rehearsal's difference between platforms.
sim-pi4:
  <<: *pi4
  sim: {mac_exponent: 0.8}
sim-pi5:
  <<: *pi5
  sim: {mac_exponent: 0.8, idle_current_a: 0.62, active_current_a: 0.35}
sim-pi-zero2w:
  <<: *pi-zero2w
  sim:
    mac_exponent: 0.8
    idle_current_a: 0.12
    active_current_a: 0.1
    drift_a_per_s: 0.4e-6
    wander_a: 0.5e-3
    noise_a: 2.0e-3
# The datasheet gives 32.9 mA idle, and 18.3 to 39.5 mA more for scalar to vector code. The costs
# put the person-detection model near its published 54 ms.
sim-esp32s3:
  <<: *esp32s3
  sim:
    inference_j: 10.0e-6
    mac_j: 0.6e-9
    activation_byte_j: 12.0e-9
    active_current_a: 0.027
    current_scatter: 0.19
    supply_v: 5.0
    supply_ohm: 0.3
    idle_current_a: 0.0329
    drift_a_per_s: 0.1e-6
    wander_a: 0.2e-3
    noise_a: 1.0e-3
