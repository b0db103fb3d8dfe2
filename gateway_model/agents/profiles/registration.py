from gateway_model.profile_lookup import ProfileWarning, before_profile_lookup

__all__ = ["ProfileWarning", "before_profile_lookup"]
