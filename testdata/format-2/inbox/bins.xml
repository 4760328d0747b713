<measCollecFile><measData><managedElement localDn="A"/>
<measInfo measInfoId="cell"><granPeriod duration="PT3600S" endTime="2026-03-03T01:00:00Z"/><measTypes>h</measTypes><measValue measObjLdn="Cell=1"><measResults>1,10</measResults></measValue></measInfo>
<measInfo measInfoId="cell"><granPeriod duration="PT3600S" endTime="2026-03-03T02:00:00Z"/><measTypes>h</measTypes><measValue measObjLdn="Cell=1"><measResults>3,30</measResults></measValue></measInfo>
</measData></measCollecFile>
