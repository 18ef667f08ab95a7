tests_service_service_test_SOURCES += \
	tests/service/tiers/damage.c \
	tests/service/tiers/eviction.c \
	tests/service/tiers/gpu_tiers.c \
	tests/service/tiers/persistence.c \
	tests/service/tiers/support.c tests/service/tiers/support.h \
	tests/service/tiers/tier_users.c
