crd: crd.yaml
steps:
  - between: [v1alpha1, v1beta1]
    rules:
      - key: {path: spec.receivers, fields: [name]}
      - move: {from: spec.muteTimeIntervals, to: spec.timeIntervals}
      - only: {path: "spec.receivers[].opsgenieConfigs[].updateAlerts", in: v1alpha1}

      # The schema leaves child routes open, so the apiserver does not prune them.
      - move:
          from: &children spec.route(.routes[])*.routes[]
          to: *children
          when: type(self) == map
          up: &known-fields >-
            {?'receiver': self.?receiver, ?'continue': self.?continue,
             ?'matchers': self.?matchers, ?'routes': self.?routes,
             ?'groupBy': self.?groupBy, ?'groupWait': self.?groupWait,
             ?'groupInterval': self.?groupInterval, ?'repeatInterval': self.?repeatInterval,
             ?'muteTimeIntervals': self.?muteTimeIntervals, ?'activeTimeIntervals': self.?activeTimeIntervals}
          down: *known-fields

      # A matcher's `regex` becomes its `matchType`, unless it has one.
      - under:
          paths:
            - spec.inhibitRules[].sourceMatch[]
            - spec.inhibitRules[].targetMatch[]
            - spec.route(.routes[])*.matchers[]
          rules:
            - fill: {path: matchType, in: v1beta1, one_way: true, expr: "self.?regex.orValue(false) == true ? '=~' : '='"}
            - only: {path: regex, in: v1alpha1}

      # These references to Secrets can no longer be optional.
      - under:
          paths:
            - spec.receivers[].*[].httpConfig.bearerTokenSecret
            - spec.receivers[].emailConfigs[].authPassword
            - spec.receivers[].emailConfigs[].authSecret
            - spec.receivers[].opsgenieConfigs[].apiKey
            - spec.receivers[].pagerdutyConfigs[].routingKey
            - spec.receivers[].pagerdutyConfigs[].serviceKey
            - spec.receivers[].pushoverConfigs[].token
            - spec.receivers[].pushoverConfigs[].userKey
            - spec.receivers[].slackConfigs[].apiURL
            - spec.receivers[].telegramConfigs[].botToken
            - spec.receivers[].victoropsConfigs[].apiKey
            - spec.receivers[].webhookConfigs[].urlSecret
            - spec.receivers[].wechatConfigs[].apiSecret
          rules:
            - only: {path: optional, in: v1alpha1}
