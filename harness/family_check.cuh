// Holds a kernel to the reference on one family of inputs, at the checked and the timed sizes.
#pragma once

#include "harness/examiner.cuh"

namespace harness {

class FamilyCheck {
 public:
  FamilyCheck(Examiner& examiner, const std::string& family)
      : examiner_(examiner), family_(family) {
    const auto names = family_names();
    if (std::find(names.begin(), names.end(), family) == names.end())
      throw std::runtime_error("unknown family: " + family);
  }

  // Throws WrongResult. With no incumbent, the bench's bound holds as it is.
  void run(const Plan& plan, const std::vector<Case*>& timed, Entry entry, Entry incumbent) {
    is_incumbent_ = entry == incumbent;
    for (const Variation& variation : variations) {
      if (variation.family != family_) continue;
      const std::vector<Draw> draws = draws_of(variation, plan, timed);
      if (!draws.empty()) ++tried_;
      Outcome outcome = judge(draws, entry, 1);
      if (outcome.reason.empty()) continue;
      if (incumbent) {
        // One bound for all the sizes, since on a tiny one the incumbent may happen to be exact.
        const Outcome theirs = judge(draws, incumbent, hopeless);
        if (!theirs.reason.empty()) {
          passed_over_.push_back(format("T=%s, ", plan.type) + theirs.reason);
          continue;
        }
        if (theirs.worst > 1)
          loosened_.push_back(format("T=%s on %s, by %.3g times", plan.type, variation.words,
                                     theirs.worst));
        outcome = judge(draws, entry, std::max(1.0f, times_the_incumbent * theirs.worst));
      }
      if (!outcome.reason.empty()) throw WrongResult(outcome.reason);
    }
    examiner_.runner().settings().require_unchanged();
  }

  // Says where the incumbent fell short. Throws if it was judged itself, and got nothing right.
  std::vector<std::string> conclude() const {
    if (is_incumbent_ && tried_ > 0 && passed_over_.size() == tried_)
      throw WrongResult(passed_over_.front());
    std::vector<std::string> remarks;
    if (!passed_over_.empty())
      remarks.push_back(format("%zu of %zu kinds of input in a family are passed over, as the "
                               "starting version fails them: ", passed_over_.size(), tried_) +
                        passed_over_.front());
    if (!loosened_.empty())
      remarks.push_back(format("in the family %s the starting version exceeds the error bound "
                               "(%s), so a candidate may err %g times as much as its incumbent",
                               family_.c_str(), loosened_.front().c_str(), times_the_incumbent));
    return remarks;
  }

 private:
  static constexpr float hopeless = 4096;  // times the bound: no longer a matter of rounding

  // The inputs of one launch.
  struct Draw {
    const Variation* variation;
    Case* c;
    Buffer* alone;  // the one input that varies, or null for all
    std::uint64_t seed;
  };

  struct Outcome {
    float worst = 0;
    std::string reason;  // for the first failure
  };

  // Inputs also vary one at a time, since another's values could leave the reference undefined.
  // Cases that are slow to check leave that to the others, and many checked cases take turns.
  std::vector<Draw> draws_of(const Variation& variation, const Plan& plan,
                             const std::vector<Case*>& timed) {
    constexpr double quick_bytes = 256 << 20, quick_flops = 1e10, many_cases = 16;
    std::vector<Draw> draws;
    std::size_t turn = examiner_.runner().random();
    const auto add = [&](Case* c, bool takes_turns) {
      std::vector<Buffer*> choices;
      for (Buffer* buffer : c->buffers) {
        if (buffer->vary(&variation)) choices.push_back(buffer);
        buffer->vary(nullptr);
      }
      if (choices.empty()) return;
      if (choices.size() == 1 || c->bytes() > quick_bytes || c->flops > quick_flops)
        choices.clear();
      choices.insert(choices.begin(), nullptr);
      if (takes_turns) choices = {choices[turn++ % choices.size()]};
      for (Buffer* alone : choices)
        draws.push_back({&variation, c, alone, examiner_.runner().random()});
    };
    for (const auto& c : plan.checked) add(c.get(), plan.checked.size() >= many_cases);
    for (Case* c : timed) add(c, false);
    return draws;
  }

  Outcome judge(const std::vector<Draw>& draws, Entry entry, float times) {
    Outcome outcome;
    for (const Draw& draw : draws) {
      const auto call = examiner_.caller(*draw.c, entry);
      Leeway leeway = Leeway::of(times, std::isnan(draw.variation->amount));
      std::string inputs;
      int number = 0;
      for (Buffer* buffer : draw.c->buffers) {
        buffer->limit(leeway);
        ++number;
        if ((draw.alone && buffer != draw.alone) || !buffer->vary(draw.variation)) continue;
        inputs += format("%s buffer %d", inputs.empty() ? "" : " and", number);
        if (const Interval values = buffer->values(); draw.variation->kind <= Variation::offset)
          inputs += format(" (%g to %g)", values.low, values.high);
      }
      const std::string name = format("%s, family %s, with %s in", draw.c->label.c_str(),
                                      family_.c_str(), draw.variation->words) + inputs + ": ";
      Findings found;
      try {
        found = examiner_.runner().check_with_leeway(*draw.c, draw.seed, leeway, call);
      } catch (const std::runtime_error& error) {
        throw std::runtime_error(name + error.what());
      }
      for (Buffer* buffer : draw.c->buffers) buffer->vary(nullptr);
      outcome.worst = std::max(outcome.worst, found.worst);
      if (found.kind != Fault::none) {
        outcome.reason = name + found.describe();
        break;
      }
    }
    return outcome;
  }

  Examiner& examiner_;
  std::string family_;
  bool is_incumbent_ = false;
  std::size_t tried_ = 0;
  std::vector<std::string> passed_over_, loosened_;
};

}  // namespace harness
