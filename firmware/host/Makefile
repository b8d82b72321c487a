# Builds what runs the firmware without boards. TFLM names the folder that .ci/install-firmware
# filled, which holds a host build of TFLite Micro in include/ and lib/.
BUILD ?= build
TFLM ?= $(OPJOULE_TFLM)

VPATH := ../runner ../esp32s3/main
CORE := model runner
HEADERS := $(wildcard ../runner/*.h)
FLAGS := -std=gnu++17 -Wall -Wextra -Werror -I../runner -isystem $(TFLM)/include \
	-DOPJOULE_TFLM_NAMESPACE=tflite_micro -DOPJOULE_WITHOUT_BATCH_MATMUL
SANITIZE := -fsanitize=address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all
LIBRARY := $(wildcard $(TFLM)/lib/*) -Wl,-rpath,$(abspath $(TFLM)/lib)

.PHONY: all
all: $(BUILD)/runner $(BUILD)/direct $(BUILD)/nano_bench $(BUILD)/cross

$(BUILD)/runner: $(CORE:%=$(BUILD)/%.o) $(BUILD)/board.o $(BUILD)/fork_fixes.o
	g++ $(SANITIZE) $^ $(LIBRARY) -o $@

$(BUILD)/direct: direct.cc $(HEADERS) | $(BUILD)
	g++ $(FLAGS) $< $(LIBRARY) -o $@

$(BUILD)/%.o: %.cc $(HEADERS) | $(BUILD)
	g++ $(FLAGS) $(SANITIZE) -g1 -c $< -o $@

$(BUILD)/nano_bench: nano_bench.c | $(BUILD)
	gcc -O2 -Wall -Werror $< -lsimavr -lelf -o $@

# The core and the ESP-IDF glue for a 32-bit target, with Arm standing in for Xtensa.
IDF_HEADERS := $(addprefix $(BUILD)/idf/,$(shell \
	sed -nE 's/.include "((driver|freertos|esp_|sdkconfig).*)"/\1/p' ../esp32s3/main/main.cc))
$(BUILD)/cross: $(CORE:%=$(BUILD)/%.arm.o) $(BUILD)/main.arm.o $(BUILD)/esp_nn_fixes.arm.o
	touch $@

$(BUILD)/esp_nn_fixes.arm.o: esp_nn_fixes.c esp_nn_defs.h | $(BUILD)
	arm-none-eabi-gcc -Wall -Wextra -Werror -mcpu=cortex-m4 -I. -c $< -o $@

$(BUILD)/%.arm.o: %.cc $(HEADERS) esp_idf.h $(IDF_HEADERS)
	arm-none-eabi-g++ $(FLAGS) -mcpu=cortex-m4 -fno-exceptions -fno-rtti \
		-I. -I$(BUILD)/idf -c $< -o $@

$(IDF_HEADERS):
	@mkdir -p $(@D) && echo '#include "esp_idf.h"' > $@

$(BUILD):
	mkdir -p $@
