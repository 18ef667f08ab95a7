#!/bin/sh
RIG=host exec tests/service/service.test
