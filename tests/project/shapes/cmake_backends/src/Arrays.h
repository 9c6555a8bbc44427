#pragma once

#include <vector>

// Each backend defines these. The operations return when their work is done.
void load(const std::vector<float>& x, const std::vector<float>& y);
void scale(float factor);
void blend(float share);
std::vector<float> result();
