"""Skills: one library, and Voyager, SkillWeaver and EvoSkill, which fill it."""
