#include "media/mel.h"

#include <algorithm>
#include <array>
#include <numbers>

#include "base/portable_math.h"

namespace plumb::audio {
namespace {

constexpr size_t window_samples = 400;
constexpr size_t half_window = window_samples / 2;
constexpr size_t hop_samples = piece_samples / piece_frames;
constexpr size_t frequencies = half_window + 1;

using Spectrum = std::array<double, frequencies>;

// Slaney's scale: linear up to 1000 Hz, which is 15 mel, and logarithmic above.
double hertz_of(double mel) {
  return mel < 15 ? mel * 200 / 3 : 1000 * portable::pow(6.4, (mel - 15) / 27);
}

// Triangles of equal area, evenly spaced in mel up to half the sample rate.
std::vector<Spectrum> mel_filters(size_t bins) {
  const double top = 15 + 27 * portable::log(sample_rate / 2000.0) / portable::log(6.4);
  const auto corner = [&](size_t i) {
    return hertz_of(top * static_cast<double>(i) / static_cast<double>(bins + 1));
  };
  std::vector<Spectrum> filters(bins);
  for (size_t bin = 0; bin < bins; ++bin) {
    const double low = corner(bin);
    const double peak = corner(bin + 1);
    const double high = corner(bin + 2);
    for (size_t k = 0; k < frequencies; ++k) {
      const double hertz = static_cast<double>(k * sample_rate) / window_samples;
      const double height = std::min((hertz - low) / (peak - low), (high - hertz) / (high - peak));
      filters[bin][k] = std::max(height, 0.0) * 2 / (high - low);
    }
  }
  return filters;
}

// The Hann-windowed DFT coefficients for one distance from a frame's centre. The direct DFT takes a
// hundredth of the encoder's time, so there is no FFT.
struct Wave {
  Spectrum cos;
  Spectrum sin;
};

std::vector<Wave> windowed_waves() {
  const auto turn = [](size_t steps) {
    return portable::sin_cos(std::numbers::pi * static_cast<double>(steps % window_samples) /
                             half_window);
  };
  std::vector<Wave> waves(half_window);  // The window is zero at half_window.
  for (size_t distance = 0; distance < waves.size(); ++distance) {
    const double window = 0.5 + 0.5 * turn(distance).cos;
    for (size_t k = 0; k < frequencies; ++k) {
      const auto [sin, cos] = turn(distance * k);
      waves[distance].cos[k] = window * cos;
      waves[distance].sin[k] = window * sin;
    }
  }
  return waves;
}

Spectrum power_around(size_t centre, std::span<const float> samples, std::span<const Wave> waves) {
  const auto at = [&](size_t i) -> double { return i < samples.size() ? samples[i] : 0; };
  Spectrum real{};
  Spectrum imaginary{};
  for (size_t distance = 0; distance < waves.size(); ++distance) {
    // The piece is reflected at both ends.
    const size_t ahead = centre + distance;
    const double after = at(std::min(ahead, 2 * (piece_samples - 1) - ahead));
    const double before = at(std::max(centre, distance) - std::min(centre, distance));
    if (after == 0 && before == 0) continue;
    const double even = distance == 0 ? after : after + before;
    const double odd = after - before;
    for (size_t k = 0; k < frequencies; ++k) {
      real[k] += even * waves[distance].cos[k];
      imaginary[k] += odd * waves[distance].sin[k];
    }
  }
  for (size_t k = 0; k < frequencies; ++k)
    real[k] = real[k] * real[k] + imaginary[k] * imaginary[k];
  return real;
}

}  // namespace

std::vector<float> log_mel(std::span<const float> samples, size_t bins) {
  const std::vector<Spectrum> filters = mel_filters(bins);
  const std::vector<Wave> waves = windowed_waves();
  std::vector<float> features(piece_frames * bins);
  for (size_t frame = 0; frame < piece_frames; ++frame) {
    const Spectrum power = power_around(frame * hop_samples, samples, waves);
    for (size_t bin = 0; bin < bins; ++bin) {
      double energy = 0;
      for (size_t k = 0; k < frequencies; ++k) {
        if (filters[bin][k] != 0) energy += filters[bin][k] * power[k];
      }
      const double bels = portable::log(std::max(energy, 1e-10)) * std::numbers::log10e;
      features[frame * bins + bin] = static_cast<float>((bels + 4) / 4);
    }
  }
  const float least = std::ranges::max(features) - 2;  // 80 dB below the loudest.
  for (float& feature : features) feature = std::max(feature, least);
  return features;
}

}  // namespace plumb::audio
